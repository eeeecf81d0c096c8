rule audit:
    """Copies, and one person under two ids: between two datasets, or in one if both are it."""
    input:
        signatures=jobs.audit.after(
            "align", "<results>/{dataset}/signatures/{shard}.npz"
        ),
        outdated=jobs.audit.outdated,
    output:
        findings=update("<results>/{dataset}/audit/with-{other}.json"),
    log:
        "<results>/logs/audit/{dataset}/{other}.log",
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=jobs.audit.mem_mb,
        runtime=jobs.audit.runtime,
    params:
        fingerprint=jobs.audit.fingerprint,
        command=jobs.audit.command,
    shell:
        "{params.command} {log:q}"


rule split:
    """The folds that every method gets. Stops a dataset that lost too many samples."""
    input:
        alignment=jobs.split.after(
            "gather_alignment", "<results>/{dataset}/{camera}.json"
        ),
        findings=jobs.split.after(
            "audit", "<results>/{dataset}/audit/with-{other}.json"
        ),
        outdated=jobs.split.outdated,
    output:
        folds=update("<results>/{dataset}/{protocol}/folds.tsv"),
        split=update("<results>/{dataset}/{protocol}/split.json"),
    log:
        "<results>/logs/split/{dataset}/{protocol}.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        fingerprint=jobs.split.fingerprint,
        command=jobs.split.command,
    shell:
        "{params.command} {log:q}"


rule train:
    """A model and predictions for each fold of a batch."""
    input:
        split="<results>/{dataset}/{protocol}/split.json",
        store=jobs.train.after(
            "fill_store", "<results>/{dataset}/features/{descriptor}.h5"
        ),
        download=jobs.train.after(
            "download", "<results>/.downloads/descriptors/{descriptor}"
        ),
        outdated=jobs.train.outdated,
    output:
        batch=temp(directory("<results>/{dataset}/{protocol}/{method}/batch-{batch}")),
    log:
        "<results>/logs/train/{dataset}/{protocol}/{method}/{batch}.log",
    conda:
        jobs.train.conda
    threads: jobs.train.threads
    resources:
        gpu=jobs.train.gpu,
        mem_mb=jobs.train.mem_mb,
        runtime=jobs.train.runtime,
    params:
        fingerprint=jobs.train.fingerprint,
        command=jobs.train.command,
    shell:
        "{params.command} {log:q}"


rule pool:
    """The batches' predictions and models, together."""
    input:
        split="<results>/{dataset}/{protocol}/split.json",
        batch=jobs.pool.after(
            "train", "<results>/{dataset}/{protocol}/{method}/batch-{batch}"
        ),
        outdated=jobs.pool.outdated,
    output:
        predictions=update("<results>/{dataset}/{protocol}/{method}/predictions.tsv"),
        details=update("<results>/{dataset}/{protocol}/{method}/details.json"),
        models=update(directory("<results>/{dataset}/{protocol}/{method}/models")),
    log:
        "<results>/logs/pool/{dataset}/{protocol}/{method}.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        fingerprint=jobs.pool.fingerprint,
        command=jobs.pool.command,
    shell:
        "{params.command} {log:q}"


rule score:
    """The confusion matrix, and the scores of each class."""
    input:
        predictions="<results>/{dataset}/{protocol}/{method}/predictions.tsv",
        details="<results>/{dataset}/{protocol}/{method}/details.json",
        outdated=jobs.score.outdated,
    output:
        confusion=update("<results>/{dataset}/{protocol}/{method}/confusion.tsv"),
        classes=update("<results>/{dataset}/{protocol}/{method}/classes.tsv"),
        figure=update("<results>/{dataset}/{protocol}/{method}/confusion.pdf"),
        picture=report(
            update("<results>/{dataset}/{protocol}/{method}/confusion.png"),
            category="Confusion matrices",
            subcategory="{dataset}",
            labels={"protocol": "{protocol}", "method": "{method}"},
        ),
    log:
        "<results>/logs/score/{dataset}/{protocol}/{method}.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        fingerprint=jobs.score.fingerprint,
        command=jobs.score.command,
    shell:
        "{params.command} {log:q}"


rule train_whole:
    """One self-contained model from all of a dataset."""
    input:
        alignment="<results>/{dataset}/faces.json",
        findings=jobs.train_whole.after(
            "audit", "<results>/{dataset}/audit/with-{other}.json"
        ),
        store=jobs.train_whole.after(
            "fill_store", "<results>/{dataset}/features/{descriptor}.h5"
        ),
        cascade=jobs.train_whole.after("train_cascade", "<results>/cascade.h5"),
        download=jobs.train_whole.after(
            "download", "<results>/.downloads/descriptors/{descriptor}"
        ),
        outdated=jobs.train_whole.outdated,
    output:
        model=update("<results>/{dataset}/models/{method}.h5"),
    log:
        "<results>/logs/train_whole/{dataset}/{method}.log",
    conda:
        jobs.train_whole.conda
    threads: jobs.train_whole.threads
    resources:
        gpu=jobs.train_whole.gpu,
        mem_mb=jobs.train_whole.mem_mb,
        runtime=jobs.train_whole.runtime,
    params:
        fingerprint=jobs.train_whole.fingerprint,
        command=jobs.train_whole.command,
    shell:
        "{params.command} {log:q}"
