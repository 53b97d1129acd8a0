// Serves the handler as Lambda's runtime interface emulator would: the event is POSTed, and the reply is its result.
import { createServer, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import type { DurableExecutionInvocationInput } from "@aws/durable-execution-sdk-js";
import type { Context } from "aws-lambda";
import { handler } from "./handler.js";

const PATH = "/2015-03-31/functions/function/invocations";
const host = process.env.HOST ?? "127.0.0.1";
const port = Number(process.env.PORT ?? 9000);

function contextOf({ headers }: IncomingMessage): Context {
  const deadline = Number(headers["lambda-runtime-deadline-ms"]);
  const arn = String(headers["lambda-runtime-invoked-function-arn"]);
  return {
    awsRequestId: headers["x-amzn-requestid"],
    tenantId: headers["x-amz-tenant-id"],
    invokedFunctionArn: arn,
    functionName: arn.split(":")[6],
    getRemainingTimeInMillis: () => Math.max(0, deadline - Date.now()),
  } as Context;
}

const server = createServer(async (request, response) => {
  if (request.method !== "POST" || request.url !== PATH) {
    response.writeHead(404).end();
    return;
  }
  // A web page can POST to a port on loopback, but not with a header of its own choosing.
  if (!request.headers["lambda-runtime-deadline-ms"]) {
    response.writeHead(400).end();
    return;
  }
  response.setHeader("Content-Type", "application/json");
  try {
    const event = (await json(request)) as DurableExecutionInvocationInput;
    response.end(JSON.stringify(await handler(event, contextOf(request))));
  } catch (thrown) {
    const error = thrown instanceof Error ? thrown : new Error(String(thrown));
    response.setHeader("X-Amz-Function-Error", "Unhandled");
    response.end(JSON.stringify({ errorType: error.name, errorMessage: error.message, trace: error.stack?.split("\n") }));
  }
});

server.listen(port, host, () => console.log(`Listening on http://${host}:${port}`));
