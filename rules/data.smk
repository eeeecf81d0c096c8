rule fetch_face_models:
    """The face networks, into the user's cache. Compute nodes then need no network."""
    input:
        outdated=jobs.fetch_face_models.outdated,
    output:
        stamp="<results>/.downloads/face_models",
    log:
        "<results>/logs/fetch_face_models.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        fingerprint=jobs.fetch_face_models.fingerprint,
        command=jobs.fetch_face_models.command,
    shell:
        "{params.command} {log:q}"


checkpoint fetch_london:
    """The London set, into the user's cache."""
    input:
        outdated=jobs.fetch_london.outdated,
    output:
        stamp="<results>/.downloads/london",
    log:
        "<results>/logs/fetch_london.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    params:
        fingerprint=jobs.fetch_london.fingerprint,
        command=jobs.fetch_london.command,
    shell:
        "{params.command} {log:q}"


checkpoint draw_demo:
    """The simulated dataset."""
    input:
        outdated=jobs.draw_demo.outdated,
    output:
        raw=update(directory("<results>/demo/raw")),
    log:
        "<results>/logs/draw_demo.log",
    localrule: True
    conda:
        CONDA_ENVIRONMENT
    threads: 4
    params:
        fingerprint=jobs.draw_demo.fingerprint,
        command=jobs.draw_demo.command,
    shell:
        "{params.command} {log:q}"
