/** Calls the operator API as curl would, which costs far less than a command. An error is `{ code, message }`. */
export async function askOperator(limiter, method, body = {}, token) {
  const response = await fetch(`http://${limiter.listening.operator}/obp.limiter.v1.OperatorService/${method}`, {
    method: "POST",
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
  });
  return response.json();
}
