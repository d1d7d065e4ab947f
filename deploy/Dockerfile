# The one image, for every service. From the repository's root: docker build -f deploy/Dockerfile -t rotorwatch .
FROM mambaorg/micromamba:2 AS build
USER root
WORKDIR /source
COPY .python-version ./
RUN micromamba create --yes --always-copy --prefix /opt/rotorwatch --channel conda-forge "python=$(cat .python-version)" pip
COPY pyproject.toml constraints.txt README.md ./
COPY shared shared
COPY services services
# In a checkout these are symbolic links, which Windows does not keep.
COPY deploy/prometheus/*.yml deploy/alertmanager/alertmanager.yml deploy/alertmanager/rotorwatch.tmpl services/rotorwatch_services/monitoring/files/
RUN /opt/rotorwatch/bin/pip install --no-cache-dir --constraint constraints.txt .
# Two fifths of the install, and only for Parquet files and for `up`.
RUN /opt/rotorwatch/bin/pip uninstall --yes pyarrow py-rattler

FROM debian:trixie-slim
COPY --from=build /opt/rotorwatch /opt/rotorwatch
# A new volume takes its owner from the directory that it is mounted on.
RUN install -d -o 65534 /routing
ENV PATH=/opt/rotorwatch/bin:$PATH PYTHONUNBUFFERED=1
# `nobody`, as in Alertmanager's image, which reads what `rotorwatch routing` writes.
USER 65534
EXPOSE 8700
ENTRYPOINT ["rotorwatch"]
CMD ["--help"]
