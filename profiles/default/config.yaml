# Snakemake applies this profile to every run.

# `code` is left out: jobs fingerprint their own code, and reinstalling the package must not rerun them.
rerun-triggers: [mtime, params, input, software-env]
rerun-incomplete: true
show-failed-logs: true
# The default scheduler starts a solver for every decision, which costs more than the short jobs here.
scheduler: greedy
