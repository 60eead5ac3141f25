// The dialogs in which a waiting call is denied, failed, or given its result.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Answer, Call } from "runwarden";
import { parseExact } from "../../api/json.ts";
import { isQuestion, nameOf } from "../../model/requests.ts";
import { Dialog } from "../../ui/form.tsx";
import type { Report } from "../../ui/results.tsx";
import { Reason, reasonIn } from "./reason.tsx";
import { bad } from "./steering.ts";

export interface AnswerProps {
  call: Call;
  answer: (answer: Answer) => Promise<boolean>;
  report?: Report;
  /** What has become of the call, if it no longer waits. */
  obstacle?: string;
  onClose: () => void;
}

export function refusalLabel(call: Call): string {
  if (call.state === "approval") return "Deny";
  return isQuestion(call) ? "Decline" : "Fail";
}

export function Refuse({ call, answer, ...dialog }: AnswerProps): JSX.Element {
  const label = refusalLabel(call);
  const byDefault = isQuestion(call) ? "The user declined to answer." : "A person failed the call.";
  const submit = (data: FormData): Promise<boolean> =>
    call.state === "approval"
      ? answer({ approve: false, reason: reasonIn(data) })
      : answer({ error: reasonIn(data) ?? byDefault });
  return (
    <Dialog {...dialog} title={`${label} ${nameOf(call)}?`} action={label} danger onSubmit={submit}>
      <Reason />
    </Dialog>
  );
}

export function GiveResult({ call, answer, report, ...dialog }: AnswerProps): JSX.Element {
  const [problem, setProblem] = useState<Report>();
  async function submit(data: FormData): Promise<boolean> {
    const text = String(data.get("result"));
    let result: unknown = text;
    try {
      if (data.get("format") === "JSON") result = parseExact(text.trim());
    } catch (error) {
      setProblem(bad(`That is not JSON: ${(error as Error).message}`));
      return false;
    }
    setProblem(undefined);
    return answer({ result });
  }
  return (
    <Dialog
      {...dialog}
      title={`Answer ${nameOf(call)}`}
      action="Send answer"
      report={problem ?? report}
      onSubmit={submit}
    >
      <label class="field">
        {isQuestion(call) ? "Your answer" : "Result"}
        <textarea name="result" rows={5} required />
      </label>
      <fieldset class="field">
        <legend>Send as</legend>
        <div class="tabs">
          {["Text", "JSON"].map((format) => (
            <label key={format}>
              <input type="radio" name="format" value={format} defaultChecked={format === "Text"} />
              {format}
            </label>
          ))}
        </div>
      </fieldset>
    </Dialog>
  );
}
