# numba reuses compiled kernels only for the processor that they were compiled for. Naming a
# baseline, and not the builder's own, lets any host reuse them.
FROM python:3.12-slim-bookworm AS base-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
FROM python:3.12-slim-bookworm AS base-arm64
ENV NUMBA_CPU_NAME=generic

# BuildKit sets TARGETARCH. Declaring it with a default would override that value.
FROM base-${TARGETARCH:-amd64} AS base
ENV PATH=/opt/visitprofiles/bin:$PATH NUMBA_CACHE_DIR=/var/cache/visitprofiles

FROM base AS build
# EXTRAS=msk adds AWS's signer.
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml README.md deploy/constraints.txt ./
COPY service service
RUN python -m venv --without-pip /opt/visitprofiles \
 && /usr/local/bin/pip --python /opt/visitprofiles/bin/python install --no-cache-dir \
      --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"
# Of plotly only the script is used, and no library's own tests are.
RUN cd /opt/visitprofiles/lib/python*/site-packages \
 && find plotly -type f ! -name plotly.min.js -delete \
 && find numba numpy scipy -type d -name tests -prune -exec rm -r {} +
RUN python -m visitprofiles.cli.warm_up

FROM base
RUN useradd --uid 10001 --no-create-home visitprofiles
COPY --from=build /opt/visitprofiles /opt/visitprofiles
# Owning the cache lets the service add to it. Any other user still reads it.
COPY --from=build --chown=10001 /var/cache/visitprofiles /var/cache/visitprofiles
USER 10001
# Listening beyond loopback needs VISITPROFILES_API_TOKEN. Port 9090 has only metrics and probes.
ENV VISITPROFILES_HOST=0.0.0.0 VISITPROFILES_METRICS_PORT=9090
EXPOSE 8080 9090
HEALTHCHECK --interval=15s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/healthz', timeout=5)"]
ENTRYPOINT ["visitprofiles"]
CMD ["run"]
