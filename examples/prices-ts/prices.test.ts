import { expect, test } from "vitest";
import { discounted } from "./prices";

test("a discount is a share of the price", () => {
  expect(discounted(200, 10)).toBe(180);
});
