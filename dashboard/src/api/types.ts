export type * from "../../../openapi/runwarden.d.ts";
export type { Record as Run } from "../../../openapi/runwarden.d.ts";
