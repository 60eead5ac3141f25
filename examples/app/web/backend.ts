/** Calls the app's own backend, with a POST if there is a body. The cookie says who is asking. */
export async function backend<Reply>(path: string, body?: object): Promise<Reply> {
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`/api/runs${path}`, post);
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}
