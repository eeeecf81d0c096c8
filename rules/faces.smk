rule train_cascade:
    """The cascade aligner, from the raw files of cascade_data."""
    input:
        networks=jobs.train_cascade.after(
            "fetch_face_models", "<results>/.downloads/face_models"
        ),
        outdated=jobs.train_cascade.outdated,
    output:
        cascade=update("<results>/cascade.h5"),
    log:
        "<results>/logs/train_cascade.log",
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=jobs.train_cascade.mem_mb,
        runtime=jobs.train_cascade.runtime,
    params:
        fingerprint=jobs.train_cascade.fingerprint,
        command=jobs.train_cascade.command,
    shell:
        "{params.command} {log:q}"


rule survey:
    """Whether a dataset's clips run to an apex or are speech, from the raw files of a few."""
    input:
        networks=jobs.survey.after(
            "fetch_face_models", "<results>/.downloads/face_models"
        ),
        demo=jobs.survey.after("draw_demo", "<results>/demo/raw"),
        cascade=jobs.survey.after("train_cascade", "<results>/cascade.h5"),
        outdated=jobs.survey.outdated,
    output:
        survey=update("<results>/{dataset}/survey.json"),
    log:
        "<results>/logs/survey/{dataset}.log",
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=jobs.survey.mem_mb,
        runtime=jobs.survey.runtime,
    params:
        fingerprint=jobs.survey.fingerprint,
        command=jobs.survey.command,
    shell:
        "{params.command} {log:q}"


rule align:
    """One shard's raw files to crops and landmarks.

    Raw files are no inputs: the fingerprint holds their content, so their dates do not count.
    """
    input:
        networks=jobs.align.after(
            "fetch_face_models", "<results>/.downloads/face_models"
        ),
        demo=jobs.align.after("draw_demo", "<results>/demo/raw"),
        cascade=jobs.align.after("train_cascade", "<results>/cascade.h5"),
        survey=jobs.align.after("survey", "<results>/{dataset}/survey.json"),
        outdated=jobs.align.outdated,
    output:
        shard=update("<results>/{dataset}/faces/{shard}.h5"),
        table=update("<results>/{dataset}/faces/{shard}.json"),
        signatures=update("<results>/{dataset}/signatures/{shard}.npz"),
    log:
        "<results>/logs/align/{dataset}/{shard}.log",
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=jobs.align.mem_mb,
        runtime=jobs.align.runtime,
    params:
        fingerprint=jobs.align.fingerprint,
        command=jobs.align.command,
    shell:
        "{params.command} {log:q}"


rule align_as_published:
    """The same with Zhao et al.'s own crop, once one of their methods is run as published."""
    input:
        networks=jobs.align_as_published.after(
            "fetch_face_models", "<results>/.downloads/face_models"
        ),
        demo=jobs.align_as_published.after("draw_demo", "<results>/demo/raw"),
        cascade=jobs.align_as_published.after("train_cascade", "<results>/cascade.h5"),
        survey=jobs.align_as_published.after(
            "survey", "<results>/{dataset}/survey.json"
        ),
        outdated=jobs.align_as_published.outdated,
    output:
        shard=update("<results>/{dataset}/paper_faces/{shard}.h5"),
        table=update("<results>/{dataset}/paper_faces/{shard}.json"),
    log:
        "<results>/logs/align_as_published/{dataset}/{shard}.log",
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=jobs.align_as_published.mem_mb,
        runtime=jobs.align_as_published.runtime,
    params:
        fingerprint=jobs.align_as_published.fingerprint,
        command=jobs.align_as_published.command,
    shell:
        "{params.command} {log:q}"


rule find_landmarks:
    """The same for ready-made face crops, once a method asks for their landmarks."""
    input:
        networks=jobs.find_landmarks.after(
            "fetch_face_models", "<results>/.downloads/face_models"
        ),
        demo=jobs.find_landmarks.after("draw_demo", "<results>/demo/raw"),
        survey=jobs.find_landmarks.after("survey", "<results>/{dataset}/survey.json"),
        outdated=jobs.find_landmarks.outdated,
    output:
        shard=update("<results>/{dataset}/landmarks/{shard}.h5"),
        table=update("<results>/{dataset}/landmarks/{shard}.json"),
    log:
        "<results>/logs/find_landmarks/{dataset}/{shard}.log",
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=jobs.find_landmarks.mem_mb,
        runtime=jobs.find_landmarks.runtime,
    params:
        fingerprint=jobs.find_landmarks.fingerprint,
        command=jobs.find_landmarks.command,
    shell:
        "{params.command} {log:q}"


rule align_thermal:
    """The same shard's thermal recordings to onset and apex crops."""
    input:
        networks=jobs.align_thermal.after(
            "fetch_face_models", "<results>/.downloads/face_models"
        ),
        demo=jobs.align_thermal.after("draw_demo", "<results>/demo/raw"),
        faces="<results>/{dataset}/faces/{shard}.h5",
        outdated=jobs.align_thermal.outdated,
    output:
        shard=update("<results>/{dataset}/thermal/{shard}.h5"),
        table=update("<results>/{dataset}/thermal/{shard}.json"),
    log:
        "<results>/logs/align_thermal/{dataset}/{shard}.log",
    conda:
        CONDA_ENVIRONMENT
    resources:
        mem_mb=jobs.align_thermal.mem_mb,
        runtime=jobs.align_thermal.runtime,
    params:
        fingerprint=jobs.align_thermal.fingerprint,
        command=jobs.align_thermal.command,
    shell:
        "{params.command} {log:q}"


rule gather_alignment:
    """What one camera's shards found, in one small file, so that the shards may be removed."""
    input:
        table=jobs.gather_alignment.after(
            "align", "<results>/{dataset}/faces/{shard}.json"
        ),
        thermal_table=jobs.gather_alignment.after(
            "align_thermal", "<results>/{dataset}/thermal/{shard}.json"
        ),
        outdated=jobs.gather_alignment.outdated,
    output:
        alignment=update("<results>/{dataset}/{camera}.json"),
    log:
        "<results>/logs/gather_alignment/{dataset}/{camera}.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        fingerprint=jobs.gather_alignment.fingerprint,
        command=jobs.gather_alignment.command,
    shell:
        "{params.command} {log:q}"
