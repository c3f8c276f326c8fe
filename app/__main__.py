from prefixwatch.cli import main

main(prog_name="prefixwatch")
