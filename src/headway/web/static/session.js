// The token, and every request that carries it.

const TOKEN = "headway-token";
let requests = new AbortController();

export const isSignedIn = () => localStorage.getItem(TOKEN) !== null;

export function signIn(token) {
  if (/^[!-~]+$/.test(token)) localStorage.setItem(TOKEN, token);
}

// An answer that is still on its way must not bring anything back on screen.
export function dropRequests() {
  requests.abort();
  requests = new AbortController();
}

export function signOut() {
  localStorage.removeItem(TOKEN);
  dropRequests();
}

export function call(address, { headers, signal, ...how } = {}) {
  const token = localStorage.getItem(TOKEN);
  return fetch(address, {
    ...how,
    signal: AbortSignal.any([requests.signal, ...(signal ? [signal] : [])]),
    headers: { ...headers, ...(token && { authorization: `Bearer ${token}` }) },
  });
}

// The answer to a request, or else an error whose message is for the reader.
export async function ask(address, how) {
  let answer;
  try {
    answer = await call(address, how);
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The web server does not answer.");
  }
  if (answer.ok) return answer;
  if (answer.status === 401) dispatchEvent(new Event("refused"));
  const { error } = await answer.json().catch(() => ({}));
  throw new Error(error ? `${error.message} ${error.hint}` : `The web server answered ${answer.status}.`);
}
