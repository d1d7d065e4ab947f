"""Locates executables on the PATH, or else installs pinned versions into the user's cache directory."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from rotorwatch.errors import Fatal

KAFKA_VERSION = "4.1.1"
_JAVA_SPEC = "openjdk=21.0.10"
_MIN_JAVA_VERSION = 17  # required by Kafka 4
_EXPECTED_DOWNLOAD_COUNT = 340  # approximate, for the progress bar: the files that Maven fetches into an empty cache
_LOG4J_VERSION = "2.24.3"
_MAVEN_ARTIFACTS = (
    ("org.apache.kafka", "kafka_2.13", KAFKA_VERSION),
    ("org.apache.logging.log4j", "log4j-core", _LOG4J_VERSION),
    ("org.apache.logging.log4j", "log4j-slf4j-impl", _LOG4J_VERSION),
)


def _ensure_installed(name: str, install: Callable[[Path], None]) -> Path:
    """Return the cache directory for `name`, calling `install` unless an earlier installation completed."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rotorwatch")
    cache.mkdir(parents=True, exist_ok=True)
    directory = cache / re.sub(r"[^\w.-]+", "-", name)
    with (cache / f"{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / ".complete").exists():
            Console(stderr=True).print(f"Installing {name} into {directory}", markup=False, highlight=False)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            install(directory)
            (directory / ".complete").touch()
    return directory


def _install_from_conda(*specs: str) -> Path:
    async def install_packages(directory: Path) -> None:
        import rattler

        try:
            records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
            await rattler.install(records, directory, show_progress=True)
        except Exception as error:  # rattler's errors share no base class
            raise Fatal(f"could not install {specs[0]} from conda-forge: {error}. Put it on the PATH.") from error

    return _ensure_installed(specs[0], lambda directory: asyncio.run(install_packages(directory))) / "bin"


def find_executable(name: str, *conda_specs: str) -> Path:
    """Return the executable `name` from the PATH, or else from a conda-forge installation of `conda_specs`."""
    executable = shutil.which(name)
    return Path(executable) if executable else _install_from_conda(*conda_specs) / name


def find_java() -> Path:
    if executable := shutil.which("java"):
        output = subprocess.run([executable, "-version"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', output)) and int(version[1]) >= _MIN_JAVA_VERSION:
            return Path(executable)
    return _install_from_conda(_JAVA_SPEC) / "java"


def _fetch_kafka(directory: Path) -> None:
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        for group, name, version in _MAVEN_ARTIFACTS
    )
    (directory / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>rotorwatch</groupId><artifactId>kafka</artifactId>"
        f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    command = [
        str(find_executable("mvn", "maven=3.9.16", _JAVA_SPEC)),
        "--batch-mode",
        "--strict-checksums",
        goal,
        "-DoutputDirectory=.",
    ]
    env = {**os.environ, "JAVA_HOME": str(find_java().resolve().parents[1])}
    lines = []
    with (
        Progress(console=Console(stderr=True), transient=True) as progress,
        subprocess.Popen(
            command, cwd=directory, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as maven,
    ):
        task = progress.add_task("Kafka", total=_EXPECTED_DOWNLOAD_COUNT)
        for line in maven.stdout or ():
            lines.append(line)
            if "Downloaded" in line:
                progress.advance(task)
    if maven.returncode:
        error_lines = "".join([line for line in lines if "ERROR" in line][:3] or lines[-5:])
        raise Fatal(
            f"Maven could not fetch Kafka:\n{error_lines}Behind a proxy with its own CA, install the system's "
            f"Java ({_MIN_JAVA_VERSION} or later), which uses the system trust store. "
            "Or put Kafka 4's kafka-server-start.sh on the PATH."
        )


def find_kafka_classpath() -> str:
    """Return the classpath of a Kafka 4 on the PATH, or else of the pinned release."""
    if script := shutil.which("kafka-server-start.sh"):
        jar_directory = Path(script).resolve().parents[1] / "libs"
        if any(jar_directory.glob("kafka_2.13-4.*.jar")):
            return f"{jar_directory}/*"
    return f"{_ensure_installed(f'kafka-{KAFKA_VERSION}', _fetch_kafka)}/*"
