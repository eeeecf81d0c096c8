"""Error messages for a study that cannot run, or can run only in part."""

import pytest

from ferbench import FerbenchError
from ferbench.core.config import parse_config
from ferbench.io.files import read_tsv
from ferbench.pipeline.study.study import Study
from support.workflow_helpers import (
    read_rows,
    read_summary,
    run_workflow,
    write_grating_dataset,
    write_rows,
)


def plan_jobs(config):
    return Study(parse_config(config)).target("all")


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_grating_dataset(tmp_path_factory.mktemp("raw"), subject_count=3)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"method": ["gabor"]}, "unknown key 'method': did you mean 'methods'"),
        ({"datasets": {"x": {"pth": "."}}}, "datasets.x: unknown key 'pth': did you mean 'path'"),
        ({"seed": "one", "repeats": 0}, "(?s)repeats.*0.*seed.*'one'"),
        ({"aligner": "dlib"}, "Unknown aligner 'dlib': choose from mesh"),
        ({"protocols": "loso_seed2"}, "loso has no seed"),
        ({"methods": "gabor,Gabbor"}, "Unknown method 'Gabbor': did you mean 'gabor'"),
        ({"protocols": "subject5"}, "did you mean 'subject10'"),
        ({"protocols": "given"}, "fold column"),
        ({"protocols": "from_d"}, "needs another dataset"),
        ({"methods": "bn_thermal"}, "bn_thermal needs thermal recordings"),
        ({"aligner": "given"}, "needs a landmarks column"),
        ({"protocols": "loso", "repeats": 3}, "repeats needs"),
        ({"name": "papers"}, "'papers' is taken"),
        ({"name": "../up"}, "cannot name a dataset"),
        ({"datasets": {"D": "demo"}}, "'d' is taken"),
        ({"datasets": {"x": None}}, "'x' needs a path"),
        ({"descriptors": {"gabor": {"scale": 3}}}, "did you mean 'scales'"),
        ({"variants": {"gabor": {"base": "lbp"}}}, "'gabor' is taken"),
        ({"variants": {"v": {"base": "lbp", "descriptors": {"gabor": {}}}}}, "does not use"),
        ({"thermal": {"unit": "counts"}}, "thermal: .*scale must give"),
        ({"variants": {"v": {"base": "gabor", "settings": {"blocks": [2, 2]}}}}, "from its descr"),
        ({"thermal": {"scale": 0.01}}, "apply to counts"),
        ({"plugins": "absent.py"}, "absent.py does not exist"),
        ({"features": {"f": "absent.csv"}}, "absent.csv"),
    ],
)
def test_config_error_is_reported(manifest, config, message):
    with pytest.raises(FerbenchError, match=message):
        plan_jobs({"data": manifest, "name": "d"} | config)


def test_method_over_its_sample_limit_is_rejected_before_any_job(manifest, monkeypatch):
    monkeypatch.setattr("ferbench.core.training_limits.MAX_FULL_KERNEL_SAMPLES", 5)
    variants = {"v": {"base": "gabor", "settings": {"solver": "exact"}}}
    with pytest.raises(FerbenchError, match="v with the exact solver, trains on at most 5 samples"):
        plan_jobs({"data": manifest, "variants": variants, "methods": "v"})


def test_results_are_never_written_inside_the_data(manifest):
    with pytest.raises(FerbenchError, match="inside the raw data"):
        plan_jobs({"data": manifest.parent, "results": manifest.parent / "out"})


def test_input_inside_an_output_directory_is_rejected(tmp_path, manifest):
    (tmp_path / "d/features").mkdir(parents=True)
    (features := tmp_path / "d/features/net.h5").touch()
    for config in (
        {"data": manifest, "name": "d", "results": tmp_path, "features": {"net": features}},
        {"data": manifest, "name": manifest.parent.name, "results": manifest.parents[1]},
    ):
        with pytest.raises(FerbenchError, match="is an input"):
            plan_jobs(config)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ('M = Method("m", ["gabor"], "sklern.svm:SVC")', "'sklern.svm', which is not installed"),
        ('M = Method("m", "gabor", None)', "line 2: .*list of names"),
        ('M = Method("m", ["gabr"], None)', "did you mean 'gabor'"),
        ('D = Descriptor("d", len, needs="video")', "needs is 'video'"),
        ('Method("m", ["gabor"], None)', "assigns no Descriptor or Method"),
    ],
)
def test_plugin_error_is_reported(tmp_path, manifest, code, message):
    (plugin := tmp_path / "mine.py").write_text(f"from ferbench import Descriptor, Method\n{code}")
    with pytest.raises(FerbenchError, match=message):
        plan_jobs({"data": manifest, "plugins": [plugin]})


def test_errors_print_one_short_message(tmp_path, manifest):
    rows = [row | {"path": manifest.parent / row["path"]} for row in read_rows(manifest)]
    unlabelled_manifest = write_rows(
        tmp_path / "a.csv", [{"path": row["path"], "subject": row["subject"]} for row in rows]
    )
    single_subject_manifest = write_rows(tmp_path / "b.csv", rows[:3])
    for config, message in [
        ({"data": "nowhere"}, "nowhere does not exist"),
        ({"data": unlabelled_manifest}, "no column 'label'"),
        ({"data": single_subject_manifest}, "one subject only"),
        ({"data": manifest, "protocols": "given"}, "fold column"),
        ({"dat": manifest}, "did you mean 'data'"),
    ]:
        output = run_workflow(tmp_path, fails=True, **config)
        assert message in output
        assert len(output.splitlines()) < 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--configfile", "absent.yaml"], "absent.yaml cannot be read"),
        (["--configfile", "bad.yaml", "papers"], "line 2"),
        (["--config", "methods=lbp,", "gabor", "models"], "not 'gabor'"),
        (["faces.csv"], "--config data=faces.csv"),
    ],
)
def test_command_line_error_is_reported(tmp_path, arguments, message):
    (tmp_path / "bad.yaml").write_text("seed: 1\nmethods: [gabor\n")
    output = run_workflow(tmp_path, *arguments, fails=True)
    assert message in output
    assert "Traceback" not in output


def test_names_are_case_insensitive_and_lists_accept_spaces_and_commas(manifest):
    variants = {"v": {"base": "GABOR", "grid": {"C": 10}}}
    overrides = {"methods": "Gabor v, gabor", "protocols": "LOSO", "variants": variants}
    jobs = plan_jobs({"data": manifest, "name": "d"} | overrides)
    runs = next(job for job in jobs if job.rule == "summarise").args["runs"]
    assert [(run["protocol"], run["method"]) for run in runs] == [("loso", "gabor"), ("loso", "v")]


def test_dataset_over_max_excluded_stops_and_the_others_continue(tmp_path, manifest):
    corrupt_manifest = write_grating_dataset(tmp_path / "lossy", subject_count=3, seed=1)
    for number, frame in enumerate(corrupt_manifest.parent.glob("p0/*/1.pgm")):
        frame.write_text(f"spoilt {number}")
    config = {
        "datasets": {"good": manifest, "lossy": corrupt_manifest},
        "methods": ["majority"],
        "aligner": "none",
    }
    output = run_workflow(tmp_path, fails=True, **config)
    assert "'lossy' stopped: 3 of 9 samples" in output.split("Results are in")[-1]
    assert list(read_summary(tmp_path)) == [("good", "subject10", "majority")]
    assert len(read_tsv(tmp_path / "results/lossy/excluded.tsv")) == 3

    run_workflow(tmp_path, **config, max_excluded=0.5)
    assert read_summary(tmp_path)["lossy", "subject10", "majority"]["excluded"] == "3"


@pytest.mark.slow
def test_descriptor_error_names_the_sample(tmp_path, manifest):
    (tmp_path / "bad.py").write_text("""
import numpy as np
from sklearn.neighbors import NearestCentroid
from ferbench import Descriptor, Method

BAD = [
    Descriptor("nan", lambda clip: [1, np.nan]),
    Descriptor("ragged", lambda clip: np.ones(1 + int(clip.face[0, 0]))),
    Descriptor("raises", lambda clip: clip.nose),
]
METHODS = [Method(each.name, [each.name], NearestCentroid()) for each in BAD]
""")
    methods = ["nan", "ragged", "raises", "majority"]
    output = run_workflow(
        tmp_path,
        fails=True,
        data=manifest,
        name="d",
        aligner="none",
        plugins="bad.py",
        methods=methods,
    )
    run_summary = " ".join(output.split("Results are in")[-1].split())
    assert "'nan' gave sample 'p" in run_summary
    assert "'ragged' changes length" in run_summary
    assert "'raises' failed on sample 'p" in run_summary
    assert list(read_summary(tmp_path)) == [("d", "subject10", "majority")]


def test_numeric_looking_name_stays_a_string(tmp_path, manifest):
    (tmp_path / "a.yaml").write_text(f"datasets:\n  010: {manifest}\nname: 1.10\n")
    arguments = ["-n", "--configfile", "a.yaml", "--config", f"data={manifest}", "methods=majority"]
    assert "results/1.10/samples.tsv" in (output := run_workflow(tmp_path, *arguments))
    assert "results/010/samples.tsv" in output
    assert "results/007/samples.tsv" in run_workflow(tmp_path, *arguments, "name=007")
