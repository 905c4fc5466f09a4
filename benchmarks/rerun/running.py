"""Choosing and running jobs from the command line."""

from fnmatch import fnmatch

from elsewise.core.errors import InputError


def add_job_options(parser):
    parser.add_argument("--jobs", nargs="+", help="run only these, by name or by a pattern such as 'ablation-*'")
    parser.add_argument("--again", action="store_true", help="also run the jobs that have finished")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--list", action="store_true", help="name the jobs, and run none")
    only.add_argument("--report", action="store_true", help="write the results so far, and run nothing")


def waiting_jobs(jobs, given):
    """Return the jobs that the options ask to run. With --list, print them instead."""
    patterns = given.jobs or ["*"]
    if unknown := [pattern for pattern in patterns if not any(fnmatch(job.name, pattern) for job in jobs)]:
        raise InputError(f"No job is called {unknown[0]!r}. See --list.")
    chosen = [job for job in jobs if any(fnmatch(job.name, pattern) for pattern in patterns)]
    if given.list:
        for job in chosen:
            print(f"{job.name:32}{'done' if job.figures else 'to do':7}{job.folder}")
    return [] if given.list or given.report else [job for job in chosen if given.again or not job.figures]


def run_jobs(waiting, given, write_results):
    for number, job in enumerate(waiting, 1):
        print(f"Job {number} of {len(waiting)}: {job.folder.name}", flush=True)
        job.run()
    if given.report or not (given.jobs or given.list):
        print(f"Open {write_results()}")


def run_command(parser, main):
    try:
        main(parser.parse_args())
    except InputError as error:
        parser.error(str(error))
