"""Run a script that kills its own process, without importing torch again for each one."""

import multiprocessing

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["unlearner.api.memory_job"])


def exit_code(script, **variables):
    """The script sees `variables` as its globals. A signal gives a negative code."""
    # Or the collector would visit, and so copy, every object that the imports made.
    frozen = f"import gc; gc.freeze()\n{script}"
    process = _CONTEXT.Process(target=exec, args=(frozen, variables))
    process.start()
    process.join()
    return process.exitcode
