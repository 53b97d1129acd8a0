// An ordinary Lambda durable function. Nothing in it knows where it runs.
import { type DurableContext, withDurableExecution } from "@aws/durable-execution-sdk-js";

interface Shipment {
  parcels: { weight: number }[];
}

export const handler = withDurableExecution(async (event: Shipment, context: DurableContext) => {
  const reference = await context.step("book", async () => `SHP-${crypto.randomUUID().slice(0, 8)}`);

  await context.wait("let the depot catch up", { seconds: 1 });

  const labels = await context.map(
    "label",
    event.parcels,
    (item, _parcel, index) => item.step("print", async () => `${reference}/${index + 1}`),
    { maxConcurrency: 4 },
  );

  const weight = event.parcels.reduce((total, parcel) => total + parcel.weight, 0);
  const quote = await context.invoke<{ weight: number }, { price: number }>("quote", "quote", { weight });

  const signature = await context.waitForCallback("signature", async (callbackId, step) => {
    step.logger.info(`Sign for ${reference} by answering callback ${callbackId}`);
  });

  return { reference, labels: labels.getResults(), price: quote.price, signature };
});
