# Your machines. The services reload this file when it changes, and register a machine that it does not list.
#
#   - {name: pump-7, site: north, team: mechanical, gateway: gw-1, rpm: 1480, bearing: 6205}
machines: []
