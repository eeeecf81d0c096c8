rule download:
    """What a descriptor or a network needs from the internet."""
    input:
        outdated=jobs.download.outdated,
    output:
        stamp="<results>/.downloads/descriptors/{descriptor}",
    log:
        "<results>/logs/download/{descriptor}.log",
    localrule: True
    conda:
        jobs.download.conda
    params:
        fingerprint=jobs.download.fingerprint,
        command=jobs.download.command,
    shell:
        "{params.command} {log:q}"


rule describe:
    """One descriptor, from shards of faces, from thermal shards or from another store."""
    input:
        faces=jobs.describe.after("align", "<results>/{dataset}/faces/{shard}.h5"),
        landmarks=jobs.describe.after(
            "find_landmarks", "<results>/{dataset}/landmarks/{shard}.h5"
        ),
        paper_faces=jobs.describe.after(
            "align_as_published", "<results>/{dataset}/paper_faces/{shard}.h5"
        ),
        thermal=jobs.describe.after(
            "align_thermal", "<results>/{dataset}/thermal/{shard}.h5"
        ),
        store=jobs.describe.after(
            "fill_store", "<results>/{dataset}/features/{descriptor}.h5"
        ),
        download=jobs.describe.after(
            "download", "<results>/.downloads/descriptors/{descriptor}"
        ),
        outdated=jobs.describe.outdated,
    output:
        part=temp("<results>/{dataset}/features/parts/{descriptor}/{shard}.h5"),
    log:
        "<results>/logs/describe/{dataset}/{descriptor}/{shard}.log",
    conda:
        jobs.describe.conda
    resources:
        mem_mb=jobs.describe.mem_mb,
        runtime=jobs.describe.runtime,
    params:
        fingerprint=jobs.describe.fingerprint,
        command=jobs.describe.command,
    shell:
        "{params.command} {log:q}"


rule fill_store:
    """The parts to one feature store. Its rows stay where their part has not changed."""
    input:
        part=jobs.fill_store.after(
            "describe", "<results>/{dataset}/features/parts/{descriptor}/{shard}.h5"
        ),
        outdated=jobs.fill_store.outdated,
    output:
        store=update("<results>/{dataset}/features/{descriptor}.h5"),
    log:
        "<results>/logs/fill_store/{dataset}/{descriptor}.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        fingerprint=jobs.fill_store.fingerprint,
        command=jobs.fill_store.command,
    shell:
        "{params.command} {log:q}"


rule list_samples:
    """The sample sheet with every automatic choice, every exclusion and every leak."""
    input:
        alignment=jobs.list_samples.after(
            "gather_alignment", "<results>/{dataset}/{camera}.json"
        ),
        store=jobs.list_samples.after(
            "fill_store", "<results>/{dataset}/features/{descriptor}.h5"
        ),
        findings=jobs.list_samples.after(
            "audit", "<results>/{dataset}/audit/with-{other}.json"
        ),
        outdated=jobs.list_samples.outdated,
    output:
        samples=update("<results>/{dataset}/samples.tsv"),
        leaks=update("<results>/{dataset}/leaks.tsv"),
        excluded=update("<results>/{dataset}/excluded.tsv"),
    log:
        "<results>/logs/list_samples/{dataset}.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        fingerprint=jobs.list_samples.fingerprint,
        command=jobs.list_samples.command,
    shell:
        "{params.command} {log:q}"
