"""Most jobs take less time than their imports, so on one Linux machine they share those.

Snakemake still starts each job's command and waits for it. The command has a server fork a process
for the work, and ends as that process does.
"""

ADDRESS = "FERBENCH_FORK_SERVER"
"""The environment variable with the server's socket. Without it, a command does its own work."""
MAIN_PID = "FERBENCH_MAIN_PID"
"""The environment variable with the id of the main process, if all jobs run on its machine."""
