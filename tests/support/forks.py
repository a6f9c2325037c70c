"""A server that has imported fairseq, and forks a process for each command. That saves each the seconds of the import.

A client sends the command's words, folder and environment, with its three standard streams. The command ends when its
client goes away. Run as a script, this file is such a client, which behaves like the command itself: see `shims`.
The server never imports our package, so stock commands stay stock and `--user-dir` is really read.
"""

import marshal
import os
import signal
import socket
import sys

PRELOADED = ["fairseq", "fairseq.trainer", "torch._dynamo", "sacrebleu", "ml_dtypes", "langcodes", "regex", "wrapt"]
PRELOADED += ["numpy.ma", "sentencepiece", "support.shortcuts"]
RELAYED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def call(address, argv, streams, folder, env, before="", started=None):
    """Runs a command, and returns its exit code or minus the signal that ended it. `started` gets its process id."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answers:
        connection.connect(address)
        socket.send_fds(connection, [b"."], streams)
        connection.sendall(marshal.dumps((argv, folder, env, before)))
        process = int(answers.readline())
        if started:
            started(process)
        return int(answers.readline())


def stand_in(address, *argv):
    def relay_signals(process):
        for number in RELAYED:
            signal.signal(number, lambda number, _: os.kill(process, number))

    code = call(address, list(argv), [0, 1, 2], os.getcwd(), dict(os.environ), started=relay_signals)  # noqa: PTH109
    if code < 0:
        if -code in RELAYED:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)


def _warm_up():
    """Fills the caches of hydra's grammar and plugins, which every fairseq command would fill again."""
    from fairseq import options
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf

    convert_namespace_to_omegaconf(options.parse_args_and_arch(options.get_training_parser(), ["-a", "lstm", "data"]))
    convert_namespace_to_omegaconf(options.parse_args_and_arch(options.get_generation_parser(), ["data"]))


def serve(descriptor, shims):
    """Serves the listening socket until standard input closes, as it does when the tests end."""
    import gc
    import select
    from importlib import import_module, metadata, util

    for name in PRELOADED:
        if util.find_spec(name):
            import_module(name)
    _warm_up()
    scripts = {script.name: script for script in metadata.entry_points(group="console_scripts")}
    listener = socket.socket(fileno=descriptor)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()  # or each command's collections would walk, and so copy, all that is imported
    while 0 not in select.select([0, listener], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                try:
                    listener.close()
                    _supervise(connection, scripts, shims)
                finally:
                    os._exit(1)


def _supervise(connection, scripts, shims):
    import threading

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(connection, 1, 3)[1]
    with connection.makefile("rb") as request:
        argv, folder, env, before = marshal.load(request)
    if (process := os.fork()) == 0:
        connection.close()
        _take_over(streams, folder, env, shims)
        os._exit(_run(argv, before, scripts))
    for stream in streams:
        os.close(stream)
    connection.sendall(b"%d\n" % process)

    def end_with_client():
        connection.recv(1)
        if not has_ended.is_set():
            os.kill(process, signal.SIGKILL)

    has_ended = threading.Event()
    threading.Thread(target=end_with_client, daemon=True).start()
    status = os.waitpid(process, 0)[1]
    has_ended.set()
    connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))


def _take_over(streams, folder, env, shims):
    import atexit
    import sysconfig

    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    atexit._clear()  # they are the server's
    # `gtrans train` looks here for fairseq-train, which is then forked too.
    real_path = sysconfig.get_path
    sysconfig.get_path = lambda name, *rest, **more: shims if name == "scripts" else real_path(name, *rest, **more)


def _run(argv, before, scripts):
    """Runs a console script or a Python file as the interpreter would, and returns its exit code."""
    import atexit
    import runpy
    import threading
    from contextlib import suppress

    sys.argv, code = argv, 0
    try:
        exec(before, {})
        if argv[0].endswith(".py"):
            runpy.run_path(argv[0], run_name="__main__")
        else:
            sys.exit(scripts[argv[0]].load()())
    except SystemExit as end:
        code = end.code or 0
        if not isinstance(code, int):
            print(code, file=sys.stderr)
            code = 1
    except BaseException:
        sys.excepthook(*sys.exc_info())
        code = 1
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    return code


if __name__ == "__main__":
    stand_in(*sys.argv[1:])
