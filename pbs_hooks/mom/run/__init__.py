"""$NF_RUN, which starts each rank of a job in its place. All of this runs as the job's owner.

A **slot** is the place of one of the job's ranks, and a **step** is one launch. The command takes slots for its step,
and starts a **supervisor** on each host that has some: on its own host as a child, and on the others as a task of PBS.
The supervisor starts the ranks there, passes their output on, and kills them if it loses the command.

Under an MPI, the launcher starts only a **stub** for each rank. The stub hands the launcher's variables and socket to
the supervisor, which starts the real program. So ranks stay in a session that PBS knows, whatever the launcher does,
and the user's arguments and output never pass through it.
"""
