"""The `papers` target, on dataset replicas and on a custom dataset."""

import pytest

from ferbench.io.feature_store import read_features
from ferbench.io.files import read_tsv
from support import replicas
from support.workflow_helpers import read_rows, run_workflow, write_grating_dataset, write_rows


@pytest.mark.slow
def test_replicas_of_all_four_datasets_give_every_table_and_figure(tmp_path):
    labels = ("anger", "happiness", "surprise")
    ckplus = replicas.write_ckplus(tmp_path / "ckplus", people=3, labels=labels, extras=False)
    mmi = replicas.write_mmi(tmp_path / "mmi", views={1: "right", 28: "sideways", 53: "full"})
    lights = ("Strong", "Dark")
    oulu = replicas.write_oulu(tmp_path / "oulu", cameras=("VL",), lights=lights).root
    oulu /= "OriginalImg/VL"
    nvie = replicas.write_nvie(tmp_path / "nvie", people=5).root
    datasets = {
        "ckplus": {"path": ckplus.root},
        "mmi": {"path": mmi.root},
        **{f"oulu_{light.lower()}": {"path": oulu / light} for light in lights},
        "nvie": {
            "path": nvie / "manifest.csv",
            "ratings": nvie / "ratings.csv",
            "published_as": "nvie",
        },
    }
    run_workflow(
        tmp_path, "papers", datasets=datasets, methods=["majority"], fold_batch=20, cores=1
    )

    papers = tmp_path / "results/papers"
    tables = [*papers.glob("*/*.tsv")]
    assert (len(tables), len([*papers.glob("*/*.png")])) == (19, 6)
    assert not [path.name for path in tables if "not run" in path.read_text()]
    assert all("synthetic" in path.read_text() for path in tables)
    verdicts = {row.get("Verdict", "") for path in tables for row in read_tsv(path)}
    assert {verdict for verdict in verdicts if "quoted" not in verdict} == {
        "",
        "withheld: synthetic",
    }
    assert (papers / "README.md").read_text().count("not run") == 1

    default_store, published_store = (
        read_features(tmp_path / f"results/ckplus/features/lbp_top{suffix}.h5")
        for suffix in ("", "_published")
    )
    assert default_store[0] == published_store[0]
    assert (default_store[1] != published_store[1]).any()


@pytest.mark.slow
def test_custom_stills_produce_only_the_applicable_tables(tmp_path):
    manifest = write_grating_dataset(tmp_path / "raw", subject_count=3)
    rows = [
        {"path": f"{row['path']}/1.pgm", "subject": row["subject"], "label": row["label"]}
        for row in read_rows(manifest)
    ]
    config = {"data": write_rows(manifest, rows), "name": "d", "aligner": "none"}
    run_workflow(tmp_path, "papers", paper_tables=True, cores=1, **config)

    papers = tmp_path / "results/papers"
    tables = {path.stem: path.read_text() for path in papers.glob("*/*.tsv")}
    assert {*tables} == {"d_table1", "d_table3", "d_table6-8", "protocol_gap"}
    assert "nothing here is compared with the paper" in tables["d_table3"]
    assert tables["d_table3"].count("Overall") == 3
    assert (papers / "README.md").read_text().count("needs sequences or pairs") == 1
