import { setFlagsFromString } from "node:v8";

/** Set here, so that every way of starting the limiter has them. */
export function tuneHeap(): void {
  // When objects from one place in the code live long, as calls do while they wait for their first look-ups, V8 puts
  // all later ones straight into the old heap. Each then keeps its whole request alive until a full collection.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // On a large machine V8 lets the heap reach four times what is alive. Collecting sooner costs little CPU.
  setFlagsFromString("--heap-growing-percent=30");
}
