import type { JSX } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import type { Answer, Call } from "runwarden";
import { argsSource } from "../../api/reply.ts";
import { count, span } from "../../model/format.ts";
import type { Tone } from "../../model/liveness.ts";
import { readQuestions } from "../../model/questions.ts";
import { isQuestion, nameOf, type Request, tell, waits } from "../../model/requests.ts";
import { Icon, type IconName } from "../../ui/icon.tsx";
import type { Report } from "../../ui/results.tsx";
import { SteadyButton } from "../../ui/steady.tsx";
import { GiveResult, Refuse, refusalLabel } from "./answer-dialogs.tsx";
import { AllArguments, Lines, linesIn, useLinesOutOfSight, useParts } from "./arguments.tsx";
import { Exact } from "./exact.tsx";
import { AnswerQuestions, Asked } from "./questions.tsx";

export function lookOf(request: Request): { tone: Tone; icon: IconName } {
  const kind = request.outcome?.kind;
  if (waits(request)) return { tone: "ask", icon: "person" };
  if (kind === "approved" || kind === "answered") return { tone: "good", icon: "check" };
  if (kind === "denied" || kind === "failed") return { tone: "bad", icon: "cross" };
  return kind === "timed out" ? { tone: "warn", icon: "clock" } : { tone: "idle", icon: "stop" };
}

function awaited({ state, origin }: Call): string {
  if (state === "approval") {
    return origin === "agent" ? "The agent asks permission" : "Host tool awaiting approval";
  }
  return origin === "agent" ? "The agent asks you" : "Host tool awaiting the app's answer";
}

interface Props {
  request: Request;
  now: number;
  /** It is absent for a viewer. */
  answer?: (answer: Answer, onReport: (report: Report) => void) => Promise<boolean>;
  /** It is absent if no other request waits. */
  onNext?: () => void;
  onDismiss: () => void;
  onDialog: (isOpen: boolean) => void;
}

/** One request. Give it a `key`, so that no button or dialog is carried over to another. */
export function RequestView(props: Props): JSX.Element {
  const { request, now, answer, onNext, onDismiss, onDialog } = props;
  const { call, outcome, isSending } = request;
  const [dialog, setDialog] = useState<"refuse" | "answer" | "arguments">();
  const [report, setReport] = useState<Report>();
  const parts = useParts(argsSource(call));
  const asked = useMemo(() => (isQuestion(call) ? readQuestions(call.args) : undefined), [parts]);
  const body = useRef<HTMLElement>(null);
  const hidden = useLinesOutOfSight(body, parts) + (asked ? 0 : linesIn(parts.slice(1)));

  const open = (which: typeof dialog): void => {
    setDialog(which);
    setReport(undefined);
    onDialog(which !== undefined);
  };
  const isOver = !waits(request) && (outcome !== undefined || !isSending);
  const ending = outcome ? tell(call, outcome) : "This call no longer waits.";
  const dialogProps = answer && {
    call,
    answer: (body: Answer) => {
      setReport(undefined);
      return answer(body, setReport);
    },
    report: report?.tone === "good" ? undefined : report,
    obstacle: isOver
      ? report?.text.includes(ending)
        ? "Nothing more can be sent."
        : ending
      : undefined,
    onClose: () => open(undefined),
  };

  return (
    <section class="call-view" aria-label={`Call of ${nameOf(call)}`}>
      <header>
        <h2>
          <Icon name={lookOf(request).icon} />
          <code>
            <Exact text={call.name} />
          </code>
        </h2>
        <p class="ending" aria-live="polite">
          {isOver && ending}
        </p>
        {!isOver && (
          <p class="wait">
            <span>{awaited(call)}</span>
            <span class="muted">
              Made {span(now - call.createdAt)} ago ·{" "}
              {call.deadline ? `times out in ${span(call.deadline - now)}` : "no deadline"}
            </span>
          </p>
        )}
      </header>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <section ref={body} class="arguments" aria-label="Arguments" tabIndex={0}>
        {asked ? <Asked {...asked} /> : <Lines lines={parts[0]} />}
      </section>
      <footer class="buttons">
        {/* It is far from Approve, so that clicks on one spot, however slow, answer only one call. */}
        {isOver && onNext && (
          <SteadyButton key="next" class="primary" onClick={onNext}>
            Show next call
          </SteadyButton>
        )}
        <button
          key="arguments"
          type="button"
          class={hidden > 0 ? "show-all clipped" : "show-all ghost"}
          onClick={() => open("arguments")}
        >
          {hidden > 0 ? `Show all: ${count(hidden, "more line")}` : "Show all"}
        </button>
        {isOver && !onNext && (
          <SteadyButton key="dismiss" onClick={onDismiss}>
            Dismiss
          </SteadyButton>
        )}
        {!isOver && dialogProps && (
          <div key="decide" class="buttons">
            <SteadyButton disabled={isSending} onClick={() => open("refuse")}>
              {refusalLabel(call)}
            </SteadyButton>
            <SteadyButton
              class="primary"
              disabled={isSending}
              onClick={() =>
                call.state === "approval" ? dialogProps.answer({ approve: true }) : open("answer")
              }
            >
              {call.state === "approval" ? "Approve" : "Answer"}
            </SteadyButton>
          </div>
        )}
      </footer>
      {dialog === "arguments" && (
        <AllArguments name={nameOf(call)} parts={parts} onClose={() => open(undefined)} />
      )}
      {dialog === "refuse" && dialogProps && <Refuse {...dialogProps} />}
      {dialog === "answer" &&
        dialogProps &&
        (asked ? (
          <AnswerQuestions {...dialogProps} asked={asked} />
        ) : (
          <GiveResult {...dialogProps} />
        ))}
    </section>
  );
}
