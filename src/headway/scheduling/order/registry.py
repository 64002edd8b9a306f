"""The orders that a queue of jobs can name."""

from headway.scheduling.order.base import Order
from headway.scheduling.order.fair import Fair
from headway.scheduling.order.fifo import Fifo
from headway.scheduling.order.predictive import Predictive
from headway.scheduling.plugins import Registry

ORDERS: Registry[Order] = Registry(
    "headway.orders",
    Order,
    {
        "predictive": Predictive,
        "fifo": Fifo,
        "fair": Fair,
        "drf": Fair,  # the jobs of one array are all of one shape, so CPUs tell as much
    },
)
