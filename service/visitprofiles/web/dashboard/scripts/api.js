// Calls to the service, with the API token where it needs one.

const TOKEN_KEY = "visitprofiles.token";
const DEADLINE_MS = 10000;

export const keepToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** GET `path`, or POST `body` to it. An error has a `status` if the service answered. */
export async function call(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers: {
      ...(body && { "Content-Type": "application/json" }),
      ...(hasToken() && { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` }),
    },
    cache: "no-cache",
    signal: AbortSignal.timeout(DEADLINE_MS),
  });
  if (response.ok) return response.json();
  const { detail = `The service answered ${response.status}.` } = await response
    .json()
    .catch(() => ({}));
  const message = Array.isArray(detail) ? detail.map(({ msg }) => msg).join(" ") : detail;
  throw Object.assign(new Error(message), { status: response.status });
}
