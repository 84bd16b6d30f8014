ARG BASE
FROM ${BASE}
# Charts need this font for Chinese, Japanese and Korean labels.
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/*
# Debian's profile resets PATH, which would hide the installed packages' commands from a login shell.
RUN : > /etc/profile
COPY runtime /toolkit/runtime
COPY supervisor /toolkit/supervisor
RUN python3 -m compileall -q /toolkit
