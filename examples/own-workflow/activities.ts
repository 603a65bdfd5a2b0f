export async function assign(ticketId: string, team: string): Promise<void> {
  console.log(JSON.stringify({ ticket_id: ticketId, team }));
}
