# The build context is the root of Runwarden's repository.
FROM rust:1-bookworm AS build
COPY . /src
RUN cargo install --locked --path /src/cli --root /out

# This image has git, which the setup hook and the diff need. Add your project's tools to it.
FROM node:24-bookworm
RUN npm install --global @anthropic-ai/claude-code
COPY --from=build /out/bin/runwarden /usr/local/bin/
# These belong to root, so the agent cannot change what the next run executes.
COPY examples/containers/runwarden.toml examples/runner/clone.ts /etc/runwarden/
USER node
WORKDIR /home/node
EXPOSE 8788
ENTRYPOINT ["runwarden", "serve", "--config", "/etc/runwarden/runwarden.toml", "--listen", "0.0.0.0:8788", "--dir", "/home/node/runner"]
