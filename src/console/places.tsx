// The page's address says what it shows, so that Back works and a Consumer's panel can be linked to.
import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";

export const VIEWS = { overview: "Overview", consumers: "Consumers", explain: "Explain" } as const;

export interface Place {
  readonly view: keyof typeof VIEWS;
  readonly consumer: string;
}

export function usePlace(): Place {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const moved = (): void => setHash(location.hash);
    moved();
    addEventListener("hashchange", moved);
    return () => removeEventListener("hashchange", moved);
  }, []);
  const parts = new URLSearchParams(hash.slice(1));
  const view = parts.has("consumers") ? "consumers" : parts.has("explain") ? "explain" : "overview";
  return { view, consumer: parts.get("consumers") ?? "" };
}

export function consumerHash(consumerId: string): string {
  return `#${new URLSearchParams({ consumers: consumerId })}`;
}

export function ConsumerLink({ id, name }: { readonly id: string; readonly name?: string | undefined }): JSX.Element {
  return (
    <a href={consumerHash(id)} title={id}>
      <bdi>{name || id}</bdi>
    </a>
  );
}
