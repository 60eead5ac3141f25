export const greet = (name: string): string => `Helo, ${name}!`;
