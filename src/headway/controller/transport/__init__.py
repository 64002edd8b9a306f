"""How requests and reports reach the controller: ZeroMQ, agents' sessions, clients' tickets."""
