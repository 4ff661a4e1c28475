"""The examples in each command's --help and man page: what each is for, and the line to type."""

_MODEL = "select=2:ncpus=24:node_filter=model==bro"

EXAMPLES = {
    "nodefilter": [
        ("See what there is to filter on, here in an invented cluster.", "nodefilter classes --example"),
        ("Ask whether a job could run.", f"nodefilter check --example -l {_MODEL}"),
    ],
    "nodes": [
        ("List the vnodes with much memory.", "nodefilter nodes --example 'mem>=256gb and model!=rom'"),
        ("Drain the nodes with an old system.", "nodefilter nodes --list 'os_version<8' | xargs -r pbsnodes -o"),
    ],
    "classes": [("Count the vnodes of each model.", "nodefilter classes --example --by model,ncpus")],
    "check": [
        ("Ask about a request.", f"nodefilter check --example -l {_MODEL}"),
        ("Ask whether a script would start at once, and what would start sooner.", "nodefilter check --now job.sh"),
    ],
    "why": [
        ("Explain one job, with the changes that would start it sooner.", "nodefilter why 1234"),
        ("See whose jobs would be stranded if the old nodes went.", "nodefilter why --all --without 'os_version<8'"),
    ],
    "show": [("Print a job's request as it was written.", "nodefilter show 1234")],
    "exclude": [
        ("Keep all my waiting jobs off two nodes.", "nodefilter exclude 'has[007-008]'"),
        ("Take that back.", "nodefilter exclude --undo"),
    ],
    "bind": [("Show two ranks on this host.", "nodefilter bind 1:ncpus=2:mpiprocs=2")],
    "completion": [("Complete in this shell.", 'eval "$(nodefilter completion bash)"')],
    "install": [
        ("See what would be done.", "nodefilter install --config site.json --dry-run"),
        ("Install or upgrade, as root on the server's host.", "nodefilter install --config site.json"),
    ],
    "uninstall": [("See what would be removed.", "nodefilter uninstall --dry-run")],
    "doctor": [("Check everything, and start two jobs as alice.", "nodefilter doctor --probe alice -- -q trial")],
    "config": [("Save the config to edit it.", "nodefilter config > site.json")],
    "report": [("Report on all logs.", "nodefilter report /var/spool/pbs/server_priv/accounting")],
    "bundle": [("Write the hooks into a folder.", "nodefilter bundle --output review")],
    "status": [("Write the metrics for node_exporter.", "nodefilter status --prometheus > nodefilter.prom")],
    "try": [("Run a hook on one request.", "nodefilter try cap.py --event queuejob -- -l walltime=48:00:00")],
}
