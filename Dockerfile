FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY stoker stoker
COPY dashboard dashboard
COPY templates templates
COPY static static
RUN python -m venv /opt/stoker && /opt/stoker/bin/pip install --no-cache-dir ".[postgres,alerts,oidc]"

FROM python:3.13-slim
COPY --from=build /opt/stoker /opt/stoker
RUN useradd --create-home --uid 10001 stoker
ENV PATH=/opt/stoker/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/stoker
EXPOSE 8000
# This check asks the dashboard. A container that runs only a server has no dashboard, so it should
# use `stoker health` instead, as compose.yaml does.
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
# The list form starts no shell, so SIGTERM from `docker stop` goes straight to Stoker.
ENTRYPOINT ["stoker"]
CMD ["demo", "--host", "0.0.0.0"]
