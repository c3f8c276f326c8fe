"""The platforms that serve Claude, as `gen_ai.provider.name` has them."""

ANTHROPIC = "anthropic"
BEDROCK = "aws.bedrock"
CLAUDE_ON_AWS = "anthropic.aws"
CLAUDE_ON_GOOGLE = "anthropic.gcp"
FOUNDRY = "azure.ai.foundry"
VERTEX = "gcp.vertex_ai"
