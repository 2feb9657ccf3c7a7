"""What else may happen while a client attaches: an exec, or the thread of an earlier one."""

from lib.targets import wait_for
from support import needs_wake, threads

pytestmark = needs_wake


def test_threads_of_clients_that_gave_up_do_not_spoil_an_attach(script, repl):
    """One of them claims the new client's pending script, and runs its own, which has expired."""
    source = """
        import ctypes, threading, time
        def hold_the_gil():
            time.sleep(0.1)  # until the main thread sleeps
            ctypes.PyDLL(None).system(b"echo ready; read x")
            time.sleep(3600)
        threading.Thread(target=hold_the_gil).start()
        time.sleep(3600)
    """
    target = script(source, "3.14")
    while threads(target.pid) < 2 + 5:
        assert repl(target, "--attach-timeout=0.3", "1").code == 4
    before = threads(target.pid)
    client = repl.popen(target, "1")
    wait_for(lambda: threads(target.pid) > before)
    target.type("\n")
    assert client.communicate(timeout=60) == ("=> 1\n", "")


def test_an_exec_ends_the_attach_and_the_next_one_reaches_the_new_program(script, repl):
    source = """
        import ctypes, os, signal, sys
        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGUSR1, libc.getchar)  # which is no safe place, so the client waits
        print("ready")
        signal.raise_signal(signal.SIGUSR1)
        os.execv(sys.executable, [sys.executable, "-c", "new = 1; input()"])
    """
    target = script(source, "3.12")
    target.wait_until_asleep()
    client = repl.popen(target, "--attach-timeout=20", "1")
    wait_for(lambda: any(name.endswith(".ticket") for name in repl.files()))
    target.type("\n")
    _, error = client.communicate(timeout=60)
    assert client.returncode == 4 and "restarted itself" in error, error
    assert repl.value(target, "new") == 1
