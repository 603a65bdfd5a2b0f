/** Anything shorter would be masked out of ordinary text, and is no secret worth the name. */
const SHORTEST_SECRET = 8;

export function redactor(secrets: readonly string[]): (text: string) => string {
  const spellings = secrets
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret)]);
  // Longest first, since one secret may contain another.
  const masked = [...new Set(spellings)].sort((a, b) => b.length - a.length);
  return (text) => masked.reduce((left, secret) => left.replaceAll(secret, "[redacted]"), text);
}
