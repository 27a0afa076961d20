"""Run a script that kills its own process, without importing torch again for each one."""

import multiprocessing

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["unlearner.api.memory_job"])


def exit_code(script, **variables):
    """The script sees `variables` as its globals. A signal gives a negative code."""
    process = _CONTEXT.Process(target=exec, args=(script, variables))
    process.start()
    process.join()
    return process.exitcode
