import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "../ui/icon.tsx";
import { keepsFocus } from "../ui/kept-focus.ts";
import { Cancel } from "./steer/cancel.tsx";
import { Extend } from "./steer/extend.tsx";
import { Share } from "./steer/share.tsx";
import type { SteeringProps } from "./steer/steering.ts";

export function Actions(props: SteeringProps): JSX.Element {
  const [open, setOpen] = useState<"share" | "extend" | "cancel">();
  const { run } = props.moment;
  const live = run.status === "running";
  const dialog = { ...props, onClose: () => setOpen(undefined) };
  return (
    <section class="buttons" aria-label="Actions" tabIndex={-1} ref={keepsFocus}>
      <button key="share" type="button" onClick={() => setOpen("share")}>
        <Icon name="link" /> Share
      </button>
      {live && run.phase !== "stopping" && (
        <button
          key="extend"
          type="button"
          class={run.watchdog.warned ? "primary" : undefined}
          onClick={() => setOpen("extend")}
        >
          <Icon name="clock" /> Extend
        </button>
      )}
      {run.bridge.state !== "closed" && (
        <button key="cancel" type="button" onClick={() => setOpen("cancel")}>
          <Icon name="stop" /> {live ? "Cancel" : "Stop agent"}
        </button>
      )}
      {open === "share" && <Share {...dialog} />}
      {open === "extend" && <Extend {...dialog} />}
      {open === "cancel" && <Cancel {...dialog} />}
    </section>
  );
}
