"""Reading datasets with the paths that Windows gives, simulated on this system."""

import contextlib
import os
from pathlib import PureWindowsPath
from types import SimpleNamespace

from ferbench.datasets import path_resolution
from ferbench.datasets.layouts.tree import Tree


def test_a_tree_has_forward_slashes_although_scandir_joins_with_backslashes(tmp_path, monkeypatch):
    (tmp_path / "anger").mkdir()
    (tmp_path / "anger/1.png").touch()
    scandir = os.scandir

    @contextlib.contextmanager
    def scan_like_windows(directory):
        with scandir(directory.replace("\\", "/")) as entries:
            yield [
                SimpleNamespace(
                    name=entry.name,
                    path=f"{directory}\\{entry.name}",
                    is_dir=entry.is_dir,
                    is_symlink=entry.is_symlink,
                )
                for entry in entries
            ]

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scan_like_windows)
        tree = Tree(tmp_path)
    assert tree.folders[f"{tmp_path}/anger"] == ["1.png"]


def test_a_manifest_path_with_a_drive_letter_is_absolute(monkeypatch):
    monkeypatch.setattr(path_resolution, "Path", PureWindowsPath)
    monkeypatch.setattr(path_resolution, "path_exists", lambda path: True)
    locator = path_resolution.Locator(PureWindowsPath(r"C:\study"), [])
    assert locator.resolve_path(r"D:\faces\1.png") == "D:/faces/1.png"
    assert locator.resolve_path(r"faces\1.png") == "C:/study/faces/1.png"
