// Asks the device for JSON, and posts changes to it. A failure is an Error whose message is for the user.

const TIMEOUT_MS = 8000;
const CHANGE_TIMEOUT_MS = 30_000;

export const query = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));

export const getJson = (url, timeoutMs = TIMEOUT_MS) => request(url, {}, timeoutMs);

export function postJson(url, change = {}, timeoutMs = CHANGE_TIMEOUT_MS) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(change) };
  return request(url, options, timeoutMs);
}

async function request(url, options, timeoutMs) {
  let answer, body;
  try {
    answer = await fetch(url, { ...options, signal: AbortSignal.timeout(timeoutMs) });
    body = await answer.json();
  } catch {
    throw new Error("the device does not answer");
  }
  if (answer.status === 401) location.reload(); // The sign-in has ended, so ask for another.
  if (!answer.ok) throw Object.assign(new Error(body.error), { status: answer.status });
  return body;
}
