// Asks the device for JSON.

const TIMEOUT_MS = 8000;

export const query = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));

// Throws an Error whose message is for the user.
export async function getJson(url, timeoutMs = TIMEOUT_MS) {
  let answer, body;
  try {
    answer = await fetch(url, { signal: AbortSignal.timeout(timeoutMs) });
    body = await answer.json();
  } catch {
    throw new Error("the device does not answer");
  }
  if (answer.status === 401) location.reload(); // The token has changed, so sign in again.
  if (!answer.ok) throw new Error(body.error);
  return body;
}
