import { Fragment, type JSX } from "preact";
import { useState } from "preact/hooks";
import { shorten, visible } from "../../model/format.ts";
import { type Question, type Questionnaire, resultOf } from "../../model/questions.ts";
import { Dialog } from "../../ui/form.tsx";
import type { Report } from "../../ui/results.tsx";
import type { AnswerProps } from "./answer-dialogs.tsx";
import { Exact } from "./exact.tsx";
import { bad } from "./steering.ts";

// A person acts on an address or a choice, so its hidden characters are named. The rest is prose,
// where many scripts need such characters.
function Intro({ intro, url }: Questionnaire): JSX.Element {
  return (
    <>
      {intro && <p class="asked">{visible(intro)}</p>}
      {url && (
        <p class="asked">
          <Exact text={url} />
        </p>
      )}
    </>
  );
}

/** What is asked, for the call's card. */
export function Asked(asked: Questionnaire): JSX.Element {
  return (
    <div class="asked">
      <Intro {...asked} />
      {asked.questions.map(({ key, text, choices }) => (
        <p key={key}>
          <strong>{visible(text)}</strong>{" "}
          <span class="muted">
            {choices.map(({ label }, position) => (
              <Fragment key={position}>
                {position > 0 && " · "}
                <Exact text={label} />
              </Fragment>
            ))}
          </span>
        </p>
      ))}
    </div>
  );
}

export function AnswerQuestions(props: AnswerProps & { asked: Questionnaire }): JSX.Element {
  const { asked, answer, report, obstacle, onClose } = props;
  const [problem, setProblem] = useState<Report>();

  async function submit(data: FormData): Promise<boolean> {
    const given = asked.questions.map((_, index) => ({
      chosen: data.getAll(`chosen ${index}`).filter(Boolean).map(Number),
      typed: String(data.get(`typed ${index}`) ?? ""),
    }));
    const read = resultOf(asked.questions, given);
    setProblem("problem" in read ? bad(visible(shorten(read.problem, 400))) : undefined);
    return "result" in read && answer(read);
  }

  return (
    <Dialog
      title="Answer the agent"
      action="Send answer"
      report={problem ?? report}
      obstacle={obstacle}
      onSubmit={submit}
      onClose={onClose}
    >
      <Intro {...asked} />
      {asked.questions.map((question, index) => (
        <Field key={question.key} question={question} index={index} />
      ))}
    </Dialog>
  );
}

function Field({ question, index }: { question: Question; index: number }): JSX.Element {
  const { text, hint, choices, multiple, typed, required } = question;
  const type = multiple ? "checkbox" : "radio";
  const name = `chosen ${index}`;
  const ownWords = choices.length > 0 ? "Your own words" : "Your answer";
  return (
    <fieldset class="field question">
      <legend>
        {visible(text)} {!required && <span class="muted">(optional)</span>}
      </legend>
      {hint && <p class="muted">{visible(hint)}</p>}
      {choices.map(({ label, description }, position) => (
        <label key={position} class="choice">
          <input type={type} name={name} value={position} />
          <span>
            <Exact text={label} /> <small>{visible(description)}</small>
          </span>
        </label>
      ))}
      {/* A radio button cannot be unticked, so one more stands for none of the choices. */}
      {choices.length > 0 && !multiple && (typed || !required) && (
        <label class="choice">
          <input type="radio" name={name} value="" />
          <span>None of these</span>
        </label>
      )}
      {typed && (
        <input
          {...(typed === "secret" ? { type: "password" } : { type: "text" })}
          name={`typed ${index}`}
          aria-label={ownWords}
          placeholder={ownWords}
          autocomplete="off"
        />
      )}
      {typed === "secret" && (
        <p class="muted">
          The answer is stored with the call, where the run's viewers can read it.
        </p>
      )}
    </fieldset>
  );
}
