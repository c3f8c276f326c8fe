# From the repository's root: docker build -f deploy/Dockerfile -t prefixwatch:0.3.0 .
FROM python:3.11.14-slim-bookworm AS base

FROM base AS build
COPY . /source
RUN python -m venv /opt/prefixwatch \
    && /opt/prefixwatch/bin/pip install --no-cache-dir '/source[server]'

FROM base
RUN useradd --uid 10001 --create-home prefixwatch && install -d -o prefixwatch /data
# Makes /data the default folder. `--data` would be lost with CMD, and override PREFIXWATCH_CLICKHOUSE.
ENV XDG_DATA_HOME=/var/lib
RUN mkdir /var/lib/prefixwatch && ln -s /data /var/lib/prefixwatch/data
COPY --from=build /opt/prefixwatch /opt/prefixwatch
COPY deploy/healthcheck.py /opt/prefixwatch/
ENV PATH=/opt/prefixwatch/bin:$PATH PREFIXWATCH_LISTEN=0.0.0.0:4318
USER 10001
EXPOSE 4318
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "/opt/prefixwatch/healthcheck.py", "1"]
ENTRYPOINT ["prefixwatch"]
CMD ["serve"]
