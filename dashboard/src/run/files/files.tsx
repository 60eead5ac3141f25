import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import type { RunRecord } from "runwarden";
import type { Client } from "../../api/client.ts";
import { Empty, Loading, Notice } from "../../ui/parts.tsx";
import { Changes } from "./changes.tsx";
import { Downloads } from "./downloads.tsx";
import type { RunFiles } from "./use-artifacts.ts";

/** The name that the supervisor gives the diff. */
const PATCH = "changes.patch";

interface Props {
  client: Client;
  run: RunRecord;
  files: RunFiles;
}

export function Files({ client, run, files }: Props): JSX.Element {
  const { artifacts, viewerToken = "", error, refresh } = files;
  // `runwarden send` can add files after the polling has stopped.
  useEffect(refresh, []);
  const patch = artifacts?.find(({ name }) => name === PATCH);
  return (
    <div class="files">
      {error && (
        <Notice tone="warn">
          The list of files {artifacts ? "may be out of date" : "cannot be read"}. {error.message}
        </Notice>
      )}
      {run.collecting && !files.lacksBucket && (
        <p class="collecting" data-tone="calm" role="status">
          The agent is handing in its files. Each appears here once it is whole.
        </p>
      )}
      {!artifacts && !error && <Loading />}
      {artifacts?.length === 0 && <NoFiles run={run} files={files} />}
      {artifacts && artifacts.length > 0 && (
        <Downloads runId={run.runId} artifacts={artifacts} viewerToken={viewerToken} />
      )}
      {patch && <Changes key={patch.sha256} client={client} runId={run.runId} patch={patch} />}
    </div>
  );
}

function NoFiles({ run, files }: Omit<Props, "client">): JSX.Element {
  if (files.lacksBucket) {
    return (
      <Empty icon="file" title="This coordinator keeps no files">
        <p>
          It needs an R2 bucket, bound as <code>FILES</code> in <code>wrangler.toml</code>.
        </p>
      </Empty>
    );
  }
  const collects = run.agent.can?.includes("collect");
  return (
    <Empty icon="file" title={files.isFinal ? "No files" : "No files yet"}>
      {!collects && (
        <p>
          A run hands in files if it is started with <code>--artifact GLOB</code> or{" "}
          <code>--diff</code>.
        </p>
      )}
      {collects && run.status === "running" && <p>Files are handed in when the run ends.</p>}
      {collects && files.isFinal && (
        <p>The agent handed in none. Any warning about that is at the end of the conversation.</p>
      )}
    </Empty>
  );
}
