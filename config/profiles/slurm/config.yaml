# snakemake --profile config/profiles/slurm      or      ferbench run --profile slurm
# Each rule works out its own memory and runtime, and doubles them on a retry.
executor: slurm
jobs: 64
local-cores: 2  # downloads and tables run on the submit node
retries: 2
latency-wait: 60
keep-going: true
rerun-incomplete: true
keep-incomplete: true  # else a failed job costs its earlier result; no output is ever half written

# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
