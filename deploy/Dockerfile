# From the repository's root: docker build -f deploy/Dockerfile -t prefixwatch:0.1.0 .
FROM python:3.11.14-slim-bookworm AS base

FROM base AS build
COPY . /source
RUN python -m venv /opt/prefixwatch \
    && /opt/prefixwatch/bin/pip install --no-cache-dir '/source[server]'

FROM base
RUN useradd --uid 10001 --create-home prefixwatch && install -d -o prefixwatch /data
COPY --from=build /opt/prefixwatch /opt/prefixwatch
ENV PATH=/opt/prefixwatch/bin:$PATH PREFIXWATCH_LISTEN=0.0.0.0:4318
USER 10001
EXPOSE 4318
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:4318/healthz')"]
ENTRYPOINT ["prefixwatch"]
CMD ["serve", "--data", "/data"]
