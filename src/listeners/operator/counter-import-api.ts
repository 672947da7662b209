import { iso } from "../../base/instant.js";
import type { CounterImport } from "../../replica/counter-import.js";
import { writeOptions } from "./access.js";
import type { Api } from "./messages.js";

export function counterImportApi(counterImport: CounterImport): Api<"importCounters"> {
  return {
    async importCounters(request, context) {
      const options = writeOptions(request, context);
      const { raised, ...counts } = await counterImport.run(request.consumers, options, context.signal);
      const shown = raised.map((window) => ({ ...window, endsAt: iso(window.endsAt) }));
      return { ...counts, raised: shown, dryRun: options.dryRun };
    },
  };
}
