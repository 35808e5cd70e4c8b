"""Generate ROS message packages that have no wheel, with ROS's own generators.

`python -m tools.interfaces COMMAND...` runs a command that then finds `tf2_msgs`.
"""

from __future__ import annotations

import ctypes
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import numpy

TF_DEFINITION = {"msg/TFMessage.msg": "geometry_msgs/TransformStamped[] transforms\n"}

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.20)
project({package})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
foreach(dependency {dependencies})
  find_package(${{dependency}} REQUIRED)
endforeach()
# The wheels export include folders of the machine that built them.
get_directory_property(imported IMPORTED_TARGETS)
foreach(target ${{imported}})
  if(target MATCHES "__rosidl_generator_py$")
    set_target_properties(${{target}} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
  endif()
endforeach()
rosidl_generate_interfaces({package} {files} DEPENDENCIES {dependencies})
ament_package()
"""

PACKAGE_XML = """<package format="3">
  <name>{package}</name>
  <version>0.0.0</version>
  <description>Generated for tests.</description>
  <maintainer email="tests@example.invalid">robust_backend tests</maintainer>
  <license>Apache-2.0</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
"""


def missing_tool() -> str | None:
    """Name what is needed to generate messages and is not here, else None."""
    for program in ("cmake", "make", "c++"):
        if shutil.which(program) is None:
            return program
    prefixes = [sys.prefix, *os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)]
    if not any(Path(prefix, "share", "rosidl_default_generators").is_dir() for prefix in prefixes):
        return "rosidl_default_generators"
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        return "Python.h"
    return None


def generate(
    package: str, definitions: Mapping[str, str], dependencies: Sequence[str], cache: Path
) -> Path:
    """Build `package` from {"msg/Name.msg": text} once, and return its install prefix."""
    recipe = (
        package,
        definitions,
        Path(__file__).read_text(),
        sys.prefix,
        metadata.version("rclpy"),
    )
    key = hashlib.sha256(repr((recipe, numpy.__version__)).encode()).hexdigest()[:12]
    root = cache / f"{package}-{key}"
    root.mkdir(parents=True, exist_ok=True)
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel tests may want the same package
        if not (root / "done").exists():
            _build(package, definitions, dependencies, root)
            (root / "done").touch()
    return root / "install"


def _build(
    package: str, definitions: Mapping[str, str], dependencies: Sequence[str], root: Path
) -> None:
    fields = {
        "package": package,
        "files": " ".join(definitions),
        "dependencies": " ".join(dependencies),
    }
    sources = {
        **definitions,
        "CMakeLists.txt": CMAKE_LISTS.format(**fields),
        "package.xml": PACKAGE_XML.format(**fields),
    }
    for name, text in sources.items():
        (root / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "source" / name).write_text(text)
    _cmake(
        f"-S{root / 'source'}",
        f"-B{root / 'build'}",
        f"-DCMAKE_INSTALL_PREFIX={root / 'install'}",
        f"-DPython3_EXECUTABLE={sys.executable}",
        "-DCMAKE_INSTALL_RPATH=$ORIGIN",
        "-DBUILD_TESTING=OFF",
    )
    _cmake("--build", str(root / "build"), "--target", "install", "--parallel", "2")
    shutil.rmtree(root / "build")


def overlay(prefix: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` with the generated package at `prefix` in front."""
    additions = {
        "AMENT_PREFIX_PATH": prefix,
        "LD_LIBRARY_PATH": prefix / "lib",
        "PYTHONPATH": _python_folder(prefix),
    }
    merged = {
        name: os.pathsep.join(filter(None, [str(path), environment.get(name)]))
        for name, path in additions.items()
    }
    return {**environment, **merged}


def load(prefix: Path) -> None:
    """Make the package importable here, where the library path can no longer be changed."""
    for library in sorted((prefix / "lib").glob("*.so")):
        ctypes.CDLL(str(library))
    sys.path.append(str(_python_folder(prefix)))


def main(command: Sequence[str]) -> None:
    if not command:
        sys.exit("usage: python -m tools.interfaces COMMAND...")
    environment = dict(os.environ)
    if not find_spec("tf2_msgs"):
        if missing := missing_tool():
            sys.exit(f"tf2_msgs is not installed, and generating it needs {missing}")
        cache = Path(sys.prefix, "interfaces")
        prefix = generate("tf2_msgs", TF_DEFINITION, ["geometry_msgs"], cache)
        environment = overlay(prefix, environment)
    os.execvpe(command[0], list(command), environment)


def _python_folder(prefix: Path) -> Path:
    return next(prefix.glob("**/*-packages"))


def _cmake(*arguments: str) -> None:
    prefixes = os.pathsep.join(filter(None, [os.environ.get("AMENT_PREFIX_PATH"), sys.prefix]))
    environment = {**os.environ, "AMENT_PREFIX_PATH": prefixes, "CMAKE_PREFIX_PATH": prefixes}
    done = subprocess.run(["cmake", *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"cmake failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")


if __name__ == "__main__":
    main(sys.argv[1:])
