const SPACE = 0x20;

/** Java's trim. JavaScript's also strips no-break spaces, and so would read a parameter that OBP does not. */
export function trimAsObp(text: string): string {
  let [start, end] = [0, text.length];
  while (start < end && text.charCodeAt(start) <= SPACE) start++;
  while (end > start && text.charCodeAt(end - 1) <= SPACE) end--;
  return text.slice(start, end);
}
