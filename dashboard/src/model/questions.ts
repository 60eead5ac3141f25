// Reads what an agent asks, and words the answer as its driver expects. Claude Code and Codex send
// `{questions}`, and Codex also passes on an MCP server's form as `{message, requestedSchema}`.
import { type Fields, fields, parseExact, plain } from "../api/json.ts";

export interface Choice {
  label: string;
  description: string;
  value: unknown;
}

export interface Question {
  /** Its key in the answer. */
  key: string;
  text: string;
  hint: string;
  choices: Choice[];
  multiple: boolean;
  /** What may be typed, beside or in place of a choice. */
  typed?: "text" | "secret" | "number" | "integer";
  required: boolean;
}

export interface Questionnaire {
  /** A form's message. */
  intro?: string;
  /** The address that a form wants opened. */
  url?: string;
  questions: Question[];
}

/** What the person did with one question: the positions of their choices, and their own words. */
export interface Given {
  chosen: number[];
  typed: string;
}

const list = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** `undefined` if the arguments have no known shape. Such a question is answered with plain text. */
export function readQuestions(args: unknown): Questionnaire | undefined {
  const { questions, message, url, requestedSchema } = fields(args);
  const asked = list(questions).map(fields);
  if (asked.length > 0) {
    const read = asked.map((one) => readQuestion(one, asked));
    const keys = new Set(read.map(({ key }) => key));
    return keys.size === read.length && !keys.has("") ? { questions: read } : undefined;
  }
  if (requestedSchema === undefined) return undefined;
  const { properties, required } = fields(requestedSchema);
  return {
    intro: plain(message),
    url: plain(url),
    questions: Object.entries(fields(properties)).map(([key, schema]) =>
      readField(key, fields(schema), list(required).includes(key)),
    ),
  };
}

function readQuestion(one: Fields, all: Fields[]): Question {
  const text = plain(one.question);
  const isUnique = all.every((other) => other === one || other.question !== one.question);
  return {
    key: isUnique ? text : plain(one.id),
    text,
    hint: "",
    choices: list(one.options).map((option) => {
      const label = plain(fields(option).label ?? option);
      return { label, description: plain(fields(option).description), value: label };
    }),
    multiple: one.multiSelect === true,
    typed: one.isSecret === true ? "secret" : "text",
    required: true,
  };
}

function readField(key: string, schema: Fields, required: boolean): Question {
  const multiple = schema.type === "array";
  const choices = choicesOf(multiple ? fields(schema.items) : schema);
  const typed = schema.type === "number" || schema.type === "integer" ? schema.type : "text";
  return {
    key,
    text: plain(schema.title) || key,
    hint: plain(schema.description),
    choices,
    multiple,
    typed: choices.length > 0 ? undefined : typed,
    required,
  };
}

function choicesOf(schema: Fields): Choice[] {
  const choice = (value: unknown, label: unknown): Choice => ({
    label: plain(label ?? value),
    description: "",
    value,
  });
  if (schema.type === "boolean") return [choice(true, "Yes"), choice(false, "No")];
  const titled = list(schema.oneOf ?? schema.anyOf).map(fields);
  if (titled.length > 0) return titled.map((option) => choice(option.const, option.title));
  return list(schema.enum).map((value, index) => choice(value, list(schema.enumNames)[index]));
}

/** The call's `result`, or what is wrong with the answers. */
export function resultOf(
  questions: Question[],
  given: Given[],
): { result: Fields } | { problem: string } {
  const answers: [string, unknown][] = [];
  for (const [index, { key, text, choices, multiple, typed, required }] of questions.entries()) {
    const values = (given[index]?.chosen ?? []).map((position) => choices[position]?.value);
    const words = given[index]?.typed.trim() ?? "";
    if (words && (typed === "number" || typed === "integer")) {
      const form = typed === "number" ? /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i : /^-?\d+$/;
      const digits = words.replace(/^\+/, "").replace(/^(-?)0+(?=\d)/, "$1");
      const wanted = typed === "number" ? "a number, such as 1.5" : "a whole number";
      if (!form.test(digits)) return { problem: `“${text}” needs ${wanted}.` };
      values.push(parseExact(digits));
    } else if (words) {
      values.push(words);
    }
    // Words that were typed beside a single choice are sent with it.
    if (values.length > 0) answers.push([key, multiple || values.length > 1 ? values : values[0]]);
    else if (required) return { problem: `“${text}” has no answer yet.` };
  }
  return { result: Object.fromEntries(answers) };
}
