"""A fork copies the locks that other threads hold, and nothing in the child will release them."""

from tests.support.calling import run_script


def test_a_fork_during_another_threads_first_call_has_a_working_child(span_catcher):
    run_script(
        """
        import os, signal, sys, threading, time, prefixwatch
        from prefixwatch.collector.export.exporter import Exporter
        from tests.support.calling import call

        def pause_halfway(event, arguments):
            if event == "import" and arguments[0].endswith("export.outbox") and not began.is_set():
                began.set()
                time.sleep(0.5)

        Exporter.prepare = lambda _: None  # as where gevent is installed
        began = threading.Event()
        sys.addaudithook(pause_halfway)
        prefixwatch.instrument()
        threading.Thread(target=call, args=["parent"]).start()
        began.wait()
        if os.fork() == 0:
            signal.alarm(30)
            call("child")
            os._exit(0)
        assert os.wait()[1] == 0
        """
    )
    assert sorted(each.tenant for each in span_catcher.exchanges()) == ["child", "parent"]


def test_a_fork_waits_until_the_sender_has_left_openssl(span_catcher):
    run_script(
        """
        import os, ssl, threading, time, prefixwatch
        from prefixwatch.collector.export import processor
        from tests.support.calling import call

        def slow_handshake(*_):
            inside.set()
            time.sleep(0.5)
            inside.clear()
            raise ssl.SSLError

        inside, ssl.SSLSocket.do_handshake = threading.Event(), slow_handshake
        processor.FORK_WAIT_SECONDS = 100  # A slow machine must not use it up.
        url = os.environ["PREFIXWATCH_ENDPOINT"]
        os.environ["PREFIXWATCH_ENDPOINT"] = url.replace("http", "https")
        prefixwatch.instrument()
        call()
        inside.wait()
        if os.fork() == 0:
            os._exit(inside.is_set())
        status = os.wait()[1]
        prefixwatch.uninstrument()
        assert status == 0, "the child was forked in the middle of a handshake"
        """
    )


def test_a_fork_does_not_wait_out_a_hung_collector(span_catcher):
    run_script(
        """
        import os, signal, socket, prefixwatch
        from prefixwatch.collector.export import over_http
        from tests.support.calling import call

        over_http.ANSWER_SECONDS = 1000
        listener = socket.create_server(("127.0.0.1", 0))
        os.environ["PREFIXWATCH_ENDPOINT"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        prefixwatch.instrument()
        call()
        export, _ = listener.accept()
        signal.alarm(60)
        if os.fork() == 0:
            os._exit(0)
        assert os.wait()[1] == 0
        export.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 0\\r\\n\\r\\n")
        assert prefixwatch.flush(30)
        """
    )
